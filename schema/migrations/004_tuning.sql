-- Validation curves, trunks, labels, selection and search, and the earlier versions of sweeps.

CREATE TABLE validation_steps (
  job TEXT NOT NULL,
  length INTEGER NOT NULL,
  step INTEGER NOT NULL,
  loss REAL NOT NULL,
  -- The text that it was measured on, as the sweep names it.
  text TEXT NOT NULL,
  PRIMARY KEY (job, length, step)
) WITHOUT ROWID;

CREATE VIEW validation AS
SELECT job, step, length, loss, text FROM validation_steps v WHERE EXISTS (SELECT 1 FROM sweep_jobs WHERE job = v.job);

ALTER TABLE sweep_jobs ADD COLUMN predecessor_number INTEGER NOT NULL DEFAULT -1;

-- A JSON array with the text and the keys of each label that matches.
ALTER TABLE sweep_cells ADD COLUMN labels TEXT;
ALTER TABLE sweep_cells ADD COLUMN validation_text TEXT;

CREATE VIEW labels AS
SELECT s.name AS sweep, c.name AS cell, group_concat(json_extract(l.value, '$.text'), ' ') AS label
FROM sweep_cells c JOIN sweeps s ON s.id = c.sweep, json_each(c.labels) l GROUP BY c.sweep, c.number;

-- `tuning` is JSON, and is NULL unless the sweep selects or searches. `criterion` names the column that holds its metric.
ALTER TABLE sweeps ADD COLUMN tuning TEXT;
ALTER TABLE sweeps ADD COLUMN criterion TEXT;
ALTER TABLE sweeps ADD COLUMN is_searching INTEGER NOT NULL DEFAULT 0;
ALTER TABLE sweep_notes ADD COLUMN is_of_choice INTEGER NOT NULL DEFAULT 0;

CREATE TABLE sweep_candidates (
  sweep INTEGER NOT NULL,
  cell INTEGER NOT NULL,
  method TEXT NOT NULL,
  method_label TEXT NOT NULL,
  tuned TEXT NOT NULL,
  -- The study is empty unless the sweep searches.
  study TEXT NOT NULL,
  trial INTEGER NOT NULL,
  rung INTEGER NOT NULL,
  is_probe INTEGER NOT NULL,
  is_chosen INTEGER NOT NULL DEFAULT 0,
  PRIMARY KEY (sweep, cell)
) WITHOUT ROWID;

CREATE INDEX sweep_candidates_by_trial ON sweep_candidates (sweep, study, trial);

-- The evaluations whose mean is a candidate's score.
CREATE TABLE sweep_criteria (
  sweep INTEGER NOT NULL,
  cell INTEGER NOT NULL,
  replicate INTEGER NOT NULL,
  job TEXT NOT NULL,
  PRIMARY KEY (sweep, cell, replicate, job)
) WITHOUT ROWID;

-- What scoring each candidate on the test data would take. Those of the chosen are copied to sweep_jobs and sweep_rows.
CREATE TABLE held_jobs AS SELECT * FROM sweep_jobs WHERE 0;
CREATE UNIQUE INDEX held_jobs_by_name ON held_jobs (sweep, job);
CREATE UNIQUE INDEX held_jobs_by_number ON held_jobs (sweep, number);
CREATE TABLE held_rows AS SELECT * FROM sweep_rows WHERE 0;

-- Every trial that any version of a sweep has had.
CREATE TABLE search_trials (
  sweep INTEGER NOT NULL,
  study TEXT NOT NULL,
  number INTEGER NOT NULL,
  point TEXT NOT NULL,
  rung INTEGER NOT NULL,
  state TEXT NOT NULL,
  reason TEXT NOT NULL,
  PRIMARY KEY (sweep, study, number)
) WITHOUT ROWID;

CREATE VIEW candidate_scores AS
-- Perplexities are averaged as their logarithms, and so go by those names.
SELECT k.*, CASE json_extract(s.tuning, '$.metric') WHEN 'perplexity' THEN 'loss' WHEN 'long_ppl' THEN 'key_loss' ELSE json_extract(s.tuning, '$.metric') END AS metric,
       iif(missing = 0, value, NULL) AS value, seeds,
       CASE WHEN missing = 0 THEN 'done' WHEN waiting > 0 THEN 'pending' WHEN failed > 0 THEN 'failed' ELSE 'no number' END AS status
FROM sweep_candidates k JOIN sweeps s ON s.id = k.sweep JOIN (
  SELECT sweep, cell, avg(value) AS value, count(*) AS seeds, sum(missing) AS missing, sum(waiting) AS waiting, sum(failed) AS failed
  FROM (
    SELECT sweep, cell, avg(value) AS value, count(*) - count(value) AS missing, sum(status IN ('pending', 'running')) AS waiting,
           sum(status = 'failed' OR error IS 'its model failed to train') AS failed
    FROM (
      SELECT r.sweep, r.cell, r.replicate, j.status, j.error,
             CASE s.criterion WHEN 'value' THEN m.value WHEN 'loss_beyond' THEN l.loss_beyond
                              WHEN 'bits_per_byte' THEN l.bits_per_byte ELSE coalesce(l.loss, m.loss) END AS value
      FROM sweep_criteria r JOIN sweeps s ON s.id = r.sweep JOIN job_states j ON j.id = r.job
      LEFT JOIN losses l ON l.job = r.job LEFT JOIN measures m ON m.job = r.job AND m.part = -1)
    GROUP BY sweep, cell, replicate)
  GROUP BY sweep, cell) USING (sweep, cell);

CREATE VIEW selection AS
SELECT s.name AS sweep, method_label AS method, tuned AS settings, metric, value, seeds,
       status, is_chosen, c.name AS cell
FROM candidate_scores k JOIN sweeps s ON s.id = k.sweep JOIN sweep_cells c ON c.sweep = k.sweep AND c.number = k.cell
WHERE NOT is_probe;

CREATE VIEW trials AS
SELECT s.name AS sweep, (SELECT method_label FROM sweep_candidates WHERE sweep = t.sweep AND study = t.study) AS method,
       t.number AS trial, t.point AS settings, t.state, k.rung, k.metric, k.value, k.status,
       c.name AS cell, nullif(t.reason, '') AS reason
FROM search_trials t JOIN sweeps s ON s.id = t.sweep
LEFT JOIN candidate_scores k ON k.sweep = t.sweep AND k.study = t.study AND k.trial = t.number
LEFT JOIN sweep_cells c ON c.sweep = k.sweep AND c.number = k.cell
WHERE k.cell IS NOT NULL OR (t.state = 'invalid' AND t.study IN (SELECT study FROM sweep_candidates WHERE sweep = t.sweep));

-- A version that is replaced leaves its rows here, after its id. A later column must be added to both tables of a pair.
CREATE TABLE past_sweeps AS SELECT 0 AS version, * FROM sweeps WHERE 0;
CREATE TABLE past_sweep_cells AS SELECT 0 AS version, * FROM sweep_cells WHERE 0;
CREATE TABLE past_sweep_rows AS SELECT 0 AS version, * FROM sweep_rows WHERE 0;
CREATE TABLE past_sweep_notes AS SELECT 0 AS version, * FROM sweep_notes WHERE 0;
CREATE TABLE past_sweep_candidates AS SELECT 0 AS version, * FROM sweep_candidates WHERE 0;
CREATE TABLE past_sweep_criteria AS SELECT 0 AS version, * FROM sweep_criteria WHERE 0;
CREATE INDEX past_sweep_rows_by_version ON past_sweep_rows (version);

CREATE VIEW numbered_versions AS
SELECT v.*, row_number() OVER (PARTITION BY v.sweep ORDER BY v.id) AS number,
       v.id = max(v.id) OVER (PARTITION BY v.sweep) AS is_current
FROM sweep_versions v;

CREATE VIEW versions AS
SELECT s.name AS sweep, v.number AS version, saved_at, path, text, overrides, is_current
FROM numbered_versions v JOIN sweeps s ON s.id = v.sweep;
