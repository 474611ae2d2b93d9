-- The runs that this server has to see to their end, in the order of their arrival.
CREATE TABLE runs (
    -- Relative to the project.
    folder TEXT NOT NULL UNIQUE,
    source TEXT NOT NULL,
    trigger TEXT NOT NULL,
    -- The Telegram chat that is told how it ended.
    chat INTEGER,
    -- The time of the journal's last record when somebody asked it to go on.
    resume_past INTEGER
) STRICT;

CREATE TABLE deliveries (
    key TEXT PRIMARY KEY,
    folder TEXT NOT NULL,
    at INTEGER NOT NULL
) STRICT, WITHOUT ROWID;

CREATE TABLE versions (
    name TEXT NOT NULL,
    version INTEGER NOT NULL,
    -- Empty once the flow has been withdrawn.
    file TEXT NOT NULL,
    plan TEXT NOT NULL,
    loaded_at INTEGER NOT NULL,
    PRIMARY KEY (name, version)
) STRICT;

CREATE TABLE schedules (
    name TEXT PRIMARY KEY,
    timetable TEXT NOT NULL,
    -- Every tick up to this time has been fired or skipped.
    settled_until INTEGER NOT NULL
) STRICT;

-- Questions posted to Telegram.
CREATE TABLE prompts (
    id TEXT PRIMARY KEY,
    question TEXT NOT NULL,
    parts_sent INTEGER NOT NULL,
    -- Of the last part, once that has been sent.
    chat INTEGER,
    message INTEGER,
    at INTEGER NOT NULL
) STRICT;
CREATE INDEX prompts_by_message ON prompts (chat, message);

-- Flows pasted into a chat, which wait for a confirmation.
CREATE TABLE pasted (
    id TEXT PRIMARY KEY,
    proposal TEXT NOT NULL,
    at INTEGER NOT NULL
) STRICT;
