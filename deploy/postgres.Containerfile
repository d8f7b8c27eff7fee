# The official image of PostgreSQL, with the module. Build it from the top of the source tree.
ARG BASE=docker.io/library/postgres:17-bookworm

FROM $BASE AS build
RUN apt-get update && apt-get install --yes --no-install-recommends \
        make gcc libc6-dev "postgresql-server-dev-$PG_MAJOR"
WORKDIR /src
COPY . .
RUN make install-module DESTDIR=/image

FROM $BASE
COPY --from=build /image/ /
