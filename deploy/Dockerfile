# From the repository's root: docker build -f deploy/Dockerfile -t firstsight:0.2.0 .
FROM python:3.14.8-slim-bookworm AS base
ENV PATH=/opt/firstsight/bin:$PATH NUMBA_CACHE_DIR=/var/cache/firstsight

# numba uses a cached kernel only on the processor it was compiled for. Naming a family of
# processors, with no further features, makes one cache serve them all. x86-64-v3 has AVX2 and FMA.
FROM base AS amd64
ARG CPU=x86-64-v3
ENV NUMBA_CPU_NAME=$CPU NUMBA_CPU_FEATURES=""

FROM base AS arm64
ENV NUMBA_CPU_NAME=generic NUMBA_CPU_FEATURES=""

FROM $TARGETARCH AS build
COPY . /src
RUN python -m venv /opt/firstsight
RUN pip install --no-cache-dir --constraint /src/requirements-dev.txt "/src[registry]"
RUN python -m firstsight_worker.warmup

FROM $TARGETARCH
RUN useradd --uid 10001 --gid 0 --create-home firstsight \
 && install -d --owner 10001 --group 0 --mode 775 /demo /model $NUMBA_CACHE_DIR
COPY --from=build /opt/firstsight /opt/firstsight
COPY --from=build --chown=10001:0 $NUMBA_CACHE_DIR $NUMBA_CACHE_DIR
USER 10001
WORKDIR /home/firstsight
ENV FIRSTSIGHT_METRICS_HOST=0.0.0.0 PYTHONUNBUFFERED=1
EXPOSE 9464 9465
ENTRYPOINT ["firstsight"]
CMD ["run"]
