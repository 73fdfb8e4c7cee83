# From the root of the checkout: docker build -f ops/container/Dockerfile -t paynopay .
# That image runs the services. With --build-arg EDITION=full it also trains, and reads Parquet.
ARG BASE=python:3.11-slim

FROM $BASE AS build
# Unlike pip, uv can leave a dependency out.
RUN python3 -m venv /opt/uv && /opt/uv/bin/pip install --no-cache-dir uv==0.14.0
WORKDIR /source
COPY pyproject.toml README.md requirements.lock ops/container/training-only.txt ./
COPY contracts contracts
COPY engine engine
COPY training training
ARG EDITION=slim
# As constraints, the lock file fixes every version and brings no development tool.
RUN case "$EDITION" in \
      slim) excludes="--excludes training-only.txt" ;; \
      full) excludes= ;; \
      *) echo "EDITION is slim or full" >&2; exit 1 ;; \
    esac \
 && python3 -m venv --without-pip /opt/paynopay \
 && /opt/uv/bin/uv pip install --python /opt/paynopay --no-cache --compile-bytecode \
    --constraints requirements.lock $excludes ".[aws,console,schema-registry]"

FROM $BASE
COPY --from=build /opt/paynopay /opt/paynopay
ENV PATH=/opt/paynopay/bin:$PATH \
    PYTHONUNBUFFERED=1 \
    NUMBA_CPU_NAME=generic
# The result is kept beside the source and suits any processor, so a container needs no cache.
RUN python -c "from paynopay_engine.core import compile_kernels; compile_kernels()"
# A new volume takes its owner from the folder that it is mounted on.
RUN useradd --uid 10001 --user-group --no-create-home --home-dir /tmp paynopay \
 && install -d -o paynopay -g paynopay \
    /var/lib/paynopay /var/lib/paynopay/bundles /var/lib/paynopay/console
USER 10001:10001
WORKDIR /var/lib/paynopay
ENTRYPOINT ["paynopay"]
CMD ["--help"]
