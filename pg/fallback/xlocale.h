/* conda-forge's PostgreSQL 18 includes this. glibc has moved all that it held to <locale.h>. */
