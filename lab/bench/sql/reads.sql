-- What pgbench -N does, with a read of a page that is not cached in one transaction of three.
\set aid random(1, 100000 * :scale)
\set delta random(-5000, 5000)
\set page random(0, 49999)
BEGIN;
\if random(1, 3) = 1
SELECT length(filler) FROM cold WHERE ctid = format('(%s,1)', :page::int)::tid;
\endif
UPDATE pgbench_accounts SET abalance = abalance + :delta WHERE aid = :aid;
SELECT abalance FROM pgbench_accounts WHERE aid = :aid;
INSERT INTO pgbench_history (tid, bid, aid, delta, mtime) VALUES (1, 1, :aid, :delta, now());
END;
