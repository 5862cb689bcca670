//! Worktrees and reviews: from a new worktree to a commit on the target branch.
