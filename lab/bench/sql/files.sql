SELECT format('CREATE TABLE small_%s AS SELECT 0 AS n', i) FROM generate_series(1, :files) i \gexec
CREATE SEQUENCE next_small MAXVALUE :files CYCLE;
CREATE FUNCTION change_small() RETURNS void LANGUAGE plpgsql AS
$$ BEGIN EXECUTE format('UPDATE small_%s SET n = n + 1', nextval('next_small')); END $$;
