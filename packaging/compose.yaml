# A replicated set of two nodes, with its journal. It is for trying a set: all of it is on one
# machine. docs/guides/replication.md explains it.
name: laterq

x-environment: &environment
  LATERQ_JOURNAL: postgres://laterq:${POSTGRES_PASSWORD:?set it to letters and digits}@postgres/laterq
  LATERQ_TOKEN: ${LATERQ_TOKEN:?set it to the token that clients will send}

x-node: &node
  image: laterq:latest
  # The image is the one that you built. A registry's image of this name is someone else's.
  pull_policy: never
  restart: unless-stopped
  mem_limit: 1g
  stop_grace_period: 30s
  depends_on:
    postgres: {condition: service_healthy}

services:
  laterq-1:
    <<: *node
    environment:
      <<: *environment
      LATERQ_ADVERTISE: http://laterq-1:7460
    ports: ["127.0.0.1:7461:7460"]
    volumes: [laterq-1:/data]

  laterq-2:
    <<: *node
    environment:
      <<: *environment
      LATERQ_ADVERTISE: http://laterq-2:7460
    ports: ["127.0.0.1:7462:7460"]
    volumes: [laterq-2:/data]

  postgres:
    image: postgres:15
    restart: unless-stopped
    environment:
      POSTGRES_USER: laterq
      POSTGRES_PASSWORD: ${POSTGRES_PASSWORD}
    volumes: [postgres:/var/lib/postgresql/data]
    healthcheck:
      # Over TCP, since the image's first, temporary server listens only on its socket.
      test: [CMD, pg_isready, --host=127.0.0.1, --username=laterq]
      interval: 2s
      retries: 30

volumes:
  laterq-1:
  laterq-2:
  postgres:
