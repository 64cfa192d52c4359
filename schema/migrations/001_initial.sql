-- The views at the end are the public interface. A released migration never changes: add the next one.
-- They use no function that some SQLite builds lack, such as sqrt or exp, so that any client can read them.

CREATE TABLE folder (auto_precision TEXT NOT NULL);

CREATE TABLE sweeps (
  id INTEGER PRIMARY KEY,
  name TEXT NOT NULL UNIQUE,
  axes TEXT NOT NULL,
  resources TEXT NOT NULL
);

CREATE TABLE sweep_versions (
  id INTEGER PRIMARY KEY,
  sweep INTEGER NOT NULL REFERENCES sweeps,
  saved_at REAL NOT NULL,
  path TEXT NOT NULL,
  text TEXT NOT NULL,
  overrides TEXT NOT NULL
);

-- Every job that any sweep of this folder has ever had.
CREATE TABLE job_states (
  id TEXT PRIMARY KEY,
  kind TEXT NOT NULL,
  parent TEXT,
  status TEXT NOT NULL,
  error TEXT,
  attempts INTEGER NOT NULL DEFAULT 0,
  seconds REAL NOT NULL DEFAULT 0,
  memory_level INTEGER NOT NULL DEFAULT 0,
  -- The digest of the weights that it made or, for an evaluation, used.
  weights TEXT,
  settings TEXT NOT NULL
) WITHOUT ROWID;
CREATE INDEX job_states_by_parent ON job_states (parent);

-- The next four tables hold each sweep as it was last run.
CREATE TABLE sweep_texts (
  sweep INTEGER NOT NULL,
  number INTEGER NOT NULL,
  span TEXT NOT NULL,
  PRIMARY KEY (sweep, number)
) WITHOUT ROWID;

CREATE TABLE sweep_jobs (
  job TEXT NOT NULL,
  sweep INTEGER NOT NULL,
  number INTEGER NOT NULL,
  parent_number INTEGER NOT NULL,
  label TEXT NOT NULL,
  text INTEGER NOT NULL,
  workers INTEGER NOT NULL,
  tokens REAL NOT NULL,
  flops REAL NOT NULL,
  memory_bytes REAL NOT NULL,
  PRIMARY KEY (job, sweep)
) WITHOUT ROWID;

CREATE TABLE sweep_cells (
  sweep INTEGER NOT NULL,
  number INTEGER NOT NULL,
  name TEXT NOT NULL,
  model TEXT NOT NULL,
  parameters INTEGER NOT NULL,
  encoding TEXT NOT NULL,
  base REAL,
  scaling TEXT NOT NULL,
  finetune_steps INTEGER NOT NULL,
  finetune_length INTEGER,
  train_length INTEGER NOT NULL,
  data TEXT NOT NULL,
  -- Cells with the same digest score the same targets, and only those are compared.
  targets TEXT NOT NULL,
  config TEXT NOT NULL,
  PRIMARY KEY (sweep, number)
) WITHOUT ROWID;

CREATE TABLE sweep_rows (
  sweep INTEGER NOT NULL,
  cell INTEGER NOT NULL,
  length INTEGER NOT NULL,
  -- -1 for a pretrained model, which has no training job either.
  seed INTEGER NOT NULL,
  factor REAL,
  job TEXT NOT NULL,
  train_job TEXT,
  PRIMARY KEY (sweep, cell, length, seed)
) WITHOUT ROWID;

CREATE TABLE attempt_records (
  id INTEGER PRIMARY KEY,
  job TEXT NOT NULL,
  started_at REAL NOT NULL,
  seconds REAL,
  outcome TEXT,
  host TEXT NOT NULL,
  workers INTEGER NOT NULL,
  precision TEXT NOT NULL,
  device TEXT,
  threads INTEGER,
  versions TEXT
);

CREATE TABLE losses (
  job TEXT PRIMARY KEY,
  loss REAL NOT NULL,
  loss_beyond REAL,
  perplexity REAL NOT NULL,
  bits_per_byte REAL NOT NULL,
  tokens INTEGER NOT NULL
) WITHOUT ROWID;

-- JSON arrays, apart from the rest because they are large.
CREATE TABLE loss_details (
  job TEXT PRIMARY KEY,
  window_sums TEXT NOT NULL,
  window_tokens TEXT NOT NULL,
  position_losses TEXT NOT NULL
);

-- Single positions below 512, then 64 bins for each doubling.
CREATE TABLE position_bins (number INTEGER PRIMARY KEY, position INTEGER NOT NULL, width INTEGER NOT NULL);
WITH RECURSIVE bins (number, position, width) AS (
  VALUES (0, 0, 1)
  UNION ALL
  SELECT number + 1, position + width, CASE WHEN number < 511 THEN 1 ELSE 8 << ((number - 511) / 64) END
  FROM bins WHERE position + width < 1 << 24
)
INSERT INTO position_bins SELECT * FROM bins;

CREATE TABLE training_steps (
  job TEXT NOT NULL,
  step INTEGER NOT NULL,
  loss REAL NOT NULL,
  lr REAL NOT NULL,
  tokens_per_second REAL,
  PRIMARY KEY (job, step)
) WITHOUT ROWID;

-- Filled in each published snapshot.
CREATE TABLE summaries (
  sweep INTEGER NOT NULL,
  cell INTEGER NOT NULL,
  length INTEGER NOT NULL,
  factor REAL,
  train_job TEXT,
  loss REAL,
  half_width REAL,
  seeds_done INTEGER NOT NULL,
  seeds_planned INTEGER NOT NULL,
  PRIMARY KEY (sweep, cell, length)
) WITHOUT ROWID;

-- `results` with the numbers of its sweep and cell. The joins are outer ones so that SQLite leaves out those
-- that a query has no use for.
CREATE VIEW numbered_results AS
SELECT r.sweep AS sweep_number, r.cell AS cell_number,
       s.name AS sweep, r.job, r.train_job, c.name AS cell, c.model, c.parameters, c.encoding, c.base, c.scaling,
       r.factor, c.finetune_steps, c.finetune_length, nullif(r.seed, -1) AS seed, c.train_length, c.data,
       json_set(json_replace(c.config, '$.extend.factor', r.factor), '$.train.seed', nullif(r.seed, -1),
                '$.eval.length', r.length) AS config,
       r.length, CASE WHEN l.loss IS NULL THEN (SELECT status FROM job_states WHERE id = r.job) ELSE 'done' END AS status,
       l.loss, l.loss_beyond, l.perplexity, l.bits_per_byte, l.tokens
FROM sweep_rows r
LEFT JOIN sweeps s ON s.id = r.sweep
LEFT JOIN sweep_cells c ON c.sweep = r.sweep AND c.number = r.cell
LEFT JOIN losses l ON l.job = r.job;

CREATE VIEW results AS
SELECT sweep, job, train_job, cell, model, parameters, encoding, base, scaling, factor, finetune_steps, finetune_length,
       seed, train_length, data, config, length, status, loss, loss_beyond, perplexity, bits_per_byte, tokens
FROM numbered_results;

CREATE VIEW summary AS
SELECT s.name AS sweep, m.train_job, c.name AS cell, c.model, c.parameters, c.encoding, c.base, c.scaling, m.factor,
       c.finetune_steps, c.finetune_length, c.train_length, c.data, c.config, m.length, m.loss,
       m.loss - m.half_width AS loss_low, m.loss + m.half_width AS loss_high, m.seeds_done, m.seeds_planned
FROM summaries m
JOIN sweeps s ON s.id = m.sweep
JOIN sweep_cells c ON c.sweep = m.sweep AND c.number = m.cell;

CREATE VIEW position_losses AS
SELECT d.job, b.position, p.value AS loss, b.width
FROM loss_details d, json_each(d.position_losses) p
JOIN position_bins b ON b.number = p.key
WHERE EXISTS (SELECT 1 FROM sweep_jobs WHERE job = d.job);

CREATE VIEW training AS
SELECT job, step, loss, lr, tokens_per_second
FROM training_steps t
WHERE EXISTS (SELECT 1 FROM sweep_jobs WHERE job = t.job);

CREATE VIEW jobs AS
SELECT s.name AS sweep, j.id AS job, j.kind, j.status, j.attempts, j.error, j.seconds, j.parent, m.label, j.weights
FROM sweep_jobs m
JOIN sweeps s ON s.id = m.sweep
JOIN job_states j ON j.id = m.job;

CREATE VIEW attempts AS
SELECT id AS attempt, job, started_at, seconds, outcome, host, workers, device, threads, precision, versions
FROM attempt_records;
