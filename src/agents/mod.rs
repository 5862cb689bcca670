//! Defined agents: definitions, manifests, providers, tools and evals.
