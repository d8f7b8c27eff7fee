SELECT pg_backup_start('nightly', true);
