-- A few tables and a few rows get most of the changes, and those rows lie all over their tables.
-- Every transaction locks a table of the first half before one of the second, so none deadlocks.
\set rows 1000 * :scale
\set first random_exponential(1, 20, 3)
\set second random_exponential(21, 40, 3)
\set sold 1 + permute(random_exponential(1, :rows, 8), :rows, 1)
\set repriced 1 + permute(random_exponential(1, :rows, 8), :rows, 2)
\set price random(0, 1000000)
BEGIN;
UPDATE item_:first SET stock = stock - 1 WHERE id = :sold;
UPDATE item_:second SET price = :price WHERE id = :repriced;
INSERT INTO event (item) VALUES (:sold);
END;
