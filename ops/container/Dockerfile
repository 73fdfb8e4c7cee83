# From the root of the checkout: docker build -f ops/container/Dockerfile -t paynopay .
FROM python:3.11-slim AS build
WORKDIR /source
COPY pyproject.toml README.md requirements.lock ./
COPY contracts contracts
COPY engine engine
COPY training training
# As constraints, the lock file fixes every version and brings no development tool.
RUN python -m venv /opt/paynopay \
 && /opt/paynopay/bin/pip install --no-cache-dir --constraint requirements.lock ".[console]"

FROM python:3.11-slim
COPY --from=build /opt/paynopay /opt/paynopay
# A new volume takes its owner from the folder that it is mounted on.
RUN useradd --uid 10001 --user-group --no-create-home --home-dir /var/cache/paynopay paynopay \
 && install -d -o paynopay -g paynopay \
    /var/cache/paynopay /var/lib/paynopay /var/lib/paynopay/bundles /var/lib/paynopay/console
ENV PATH=/opt/paynopay/bin:$PATH \
    PYTHONUNBUFFERED=1 \
    NUMBA_CACHE_DIR=/var/cache/paynopay/numba
USER 10001:10001
WORKDIR /var/lib/paynopay
# The cache must stay writable: on another kind of processor, numba compiles again.
RUN python -c "from paynopay_engine.core import compile_kernels; compile_kernels()"
ENTRYPOINT ["paynopay"]
CMD ["--help"]
