SET enable_seqscan = off;
SET enable_mergejoin = off;
UPDATE pgbench_accounts SET abalance = abalance + 1
WHERE aid IN (SELECT 1 + (random() * :scale * 100000)::int FROM generate_series(1, 20000));
