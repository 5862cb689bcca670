//! The brain: search queries, context packs and what is worth remembering.
