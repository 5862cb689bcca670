//! Reviewing and integrating in the cockpit.
