-- One row in each page. It has a tablespace so that it can be kept out of the page cache.
SET allow_in_place_tablespaces = on;
CREATE TABLESPACE cold LOCATION '';
CREATE TABLE cold WITH (fillfactor = 10) TABLESPACE cold AS
SELECT repeat('x', 700) AS filler FROM generate_series(1, 50000);
VACUUM (FREEZE, ANALYZE) cold;
