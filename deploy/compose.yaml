# Two replicas on PostgreSQL, behind nginx. See docs/deployment.md. No test runs this file.
name: responses-adapter

x-replica: &replica
  build: ..
  restart: unless-stopped
  # The drain takes 30 s, and ending what is left some more.
  stop_grace_period: 60s
  environment:
    PGPASSWORD: ${POSTGRES_PASSWORD:?choose a password for the database}
    SHOP_KEY: ${SHOP_KEY:?choose the secret that callers send}
    ENGINE_URL: ${ENGINE_URL:?give the engine's URL, as a container reaches it}
  volumes:
    - ./adapter.toml:/etc/adapter/adapter.toml:ro
  depends_on:
    postgres:
      condition: service_healthy

services:
  # nginx looks a name up only once, so each replica keeps its address when it is recreated.
  adapter-1:
    <<: *replica
    networks:
      default:
        ipv4_address: ${ADAPTER_NETWORK:-10.213.80}.11
  adapter-2:
    <<: *replica
    networks:
      default:
        ipv4_address: ${ADAPTER_NETWORK:-10.213.80}.12

  postgres:
    image: postgres:15
    restart: unless-stopped
    environment:
      POSTGRES_USER: adapter
      POSTGRES_PASSWORD: ${POSTGRES_PASSWORD:?choose a password for the database}
    volumes:
      - store:/var/lib/postgresql/data
    healthcheck:
      test: ["CMD", "pg_isready", "--host=127.0.0.1", "--username=adapter"]
      interval: 2s
      retries: 30

  nginx:
    image: nginx:stable
    restart: unless-stopped
    ports:
      - "127.0.0.1:8080:8080"
    volumes:
      - ./nginx.conf:/etc/nginx/conf.d/default.conf:ro
    depends_on:
      adapter-1:
        condition: service_healthy
      adapter-2:
        condition: service_healthy

networks:
  default:
    ipam:
      config:
        - subnet: ${ADAPTER_NETWORK:-10.213.80}.0/24
          # The other containers get addresses from here, and so never that of a replica that is down.
          ip_range: ${ADAPTER_NETWORK:-10.213.80}.128/25

volumes:
  store:
