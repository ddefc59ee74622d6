laterq:
  url: http://127.0.0.1:7460
  # A request need not wait long for a broker that is away: OrderTimers catches up.
  timeout: 5s
  retry-for: 2s

server:
  # The API has no login.
  address: 127.0.0.1

spring:
  application.name: order-service
  # For PostgreSQL: SPRING_DATASOURCE_URL='jdbc:postgresql://HOST/DB?user=USER&password=SECRET'
  datasource.url: jdbc:h2:${orders.h2-file:./data/orders};WRITE_DELAY=0;LOCK_TIMEOUT=30000;DB_CLOSE_ON_EXIT=FALSE
  sql.init.mode: always
  mvc.problemdetails.enabled: true
  jackson.deserialization.accept-float-as-int: false
