FROM python:3.12-slim AS build
WORKDIR /src
COPY pyproject.toml constraints.txt README.md ./
COPY src src
RUN python -m venv /opt/adapter \
    && /opt/adapter/bin/pip install --no-cache-dir -c constraints.txt '.[postgres,otel,aws,google,azure]'

FROM python:3.12-slim
# OpenShift runs an image as any user, in group 0.
RUN useradd --uid 10001 --no-create-home adapter && install -d -o adapter -g 0 -m 0770 /data
COPY --from=build /opt/adapter /opt/adapter
ENV PATH=/opt/adapter/bin:$PATH
USER 10001
WORKDIR /data
# Mount the config at /etc/adapter/adapter.toml. For SQLite, give it: url = "sqlite:////data/adapter.db"
VOLUME /data
EXPOSE 8080
HEALTHCHECK --interval=10s --timeout=3s --start-period=20s \
    CMD ["python", "-c", "import http.client as h; c = h.HTTPConnection('127.0.0.1', 8080); c.request('GET', '/healthz'); assert c.getresponse().status == 200"]
ENTRYPOINT ["adapter"]
CMD ["serve", "--config", "/etc/adapter/adapter.toml", "--host", "0.0.0.0", "--port", "8080"]
