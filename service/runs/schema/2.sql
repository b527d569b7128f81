-- For a run that a server computes: the Plan, as JSON, from which the next server resumes it.
ALTER TABLE runs ADD COLUMN plan TEXT;
