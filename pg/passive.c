/* On an unknown major version, this replaces all that leans on the internals of the server. */
#include "postgres.h"

#include "module.h"

void module_start(void)
{
    ereport(LOG, errmsg("ckptd stays passive: it does not know PostgreSQL %s", PG_MAJORVERSION));
}
