-- A page that is not cached.
\set page random(0, 49999)
SELECT length(filler) FROM cold WHERE ctid = format('(%s,1)', :page::int)::tid;
