# From the root of the checkout: docker build -f ops/container/Dockerfile -t paynopay .
FROM python:3.11-slim AS build
WORKDIR /source
COPY pyproject.toml README.md requirements.lock ./
COPY contracts contracts
COPY engine engine
COPY training training
# As constraints, the lock file fixes every version and brings no development tool.
RUN python -m venv /opt/paynopay \
 && /opt/paynopay/bin/pip install --no-cache-dir --constraint requirements.lock ".[console,schema-registry]"

FROM python:3.11-slim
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
