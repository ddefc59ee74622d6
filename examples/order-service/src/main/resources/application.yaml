laterq:
  url: http://127.0.0.1:7460

server:
  # The API has no login.
  address: 127.0.0.1

spring:
  application.name: order-service
  # For MySQL: SPRING_DATASOURCE_URL='jdbc:mysql://HOST/DB?user=USER&password=SECRET'
  datasource.url: jdbc:h2:${orders.h2-file:./data/orders};WRITE_DELAY=0;LOCK_TIMEOUT=30000;DB_CLOSE_ON_EXIT=FALSE
  # A payment that loses against the timeout has to see the winner. MySQL's default would hide it.
  datasource.hikari.transaction-isolation: TRANSACTION_READ_COMMITTED
  sql.init.mode: always
  mvc.problemdetails.enabled: true
  jackson.deserialization.accept-float-as-int: false

management.endpoints.web.exposure.include: health, metrics
