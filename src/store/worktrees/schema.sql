CREATE TABLE worktrees (
    session_id TEXT PRIMARY KEY REFERENCES sessions (id) ON DELETE CASCADE,
    path TEXT NOT NULL,
    checkout TEXT NOT NULL,
    branch TEXT NOT NULL,
    status TEXT NOT NULL
) STRICT;
