# The daemon, ckptctl and the exporter. Build it from the top of the source tree.
FROM docker.io/library/debian:12-slim AS build
RUN apt-get update && apt-get install --yes --no-install-recommends make
WORKDIR /src
COPY scripts/need-packages scripts/
RUN scripts/need-packages build
COPY . .
RUN make install-daemon DESTDIR=/image

FROM docker.io/library/debian:12-slim
RUN apt-get update && apt-get install --yes --no-install-recommends \
        libbpf1 libinih1 libjansson4 libmicrohttpd12 libseccomp2 libsystemd0 libcap2-bin && \
    rm -rf /var/lib/apt/lists/*
COPY --from=build /image/ /
RUN groupadd --gid 19187 ckptd && useradd --uid 19187 --gid ckptd --no-log-init ckptd
# Kubernetes has no ambient capabilities. A user other than root keeps only those of the file.
RUN setcap cap_bpf,cap_perfmon,cap_sys_ptrace,cap_dac_read_search=ep /usr/local/sbin/ckptd
USER 19187:19187
CMD ["ckptd"]
