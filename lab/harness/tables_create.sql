-- Forty tables of items, each with a second index, and a log of what was done to them.
SELECT format('CREATE TABLE item_%s WITH (fillfactor = 90) AS
               SELECT id, (random() * 1e6)::int AS price, 0 AS stock, repeat(''x'', 200) AS filler
               FROM generate_series(1, %s) id', n, 1000 * :scale),
       format('ALTER TABLE item_%s ADD PRIMARY KEY (id)', n),
       format('CREATE INDEX ON item_%s (price)', n)
FROM generate_series(1, 40) n \gexec
CREATE TABLE event (id bigserial PRIMARY KEY, item int, at timestamptz DEFAULT now());
VACUUM ANALYZE;
