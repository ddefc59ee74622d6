<?xml version="1.0" encoding="UTF-8"?>
<project xmlns="http://maven.apache.org/POM/4.0.0">
  <modelVersion>4.0.0</modelVersion>

  <parent>
    <groupId>io.laterq</groupId>
    <artifactId>laterq-parent</artifactId>
    <version>0.1.0</version>
  </parent>
  <artifactId>laterq-spring-boot-starter-test</artifactId>
  <description>A real laterq and its clock for Spring Boot tests</description>

  <properties>
    <module.name>io.laterq.spring.test</module.name>
  </properties>

  <dependencies>
    <dependency>
      <groupId>io.laterq</groupId>
      <artifactId>laterq-spring-boot-starter</artifactId>
      <version>${project.version}</version>
    </dependency>
    <dependency>
      <groupId>io.laterq</groupId>
      <artifactId>laterq-test</artifactId>
      <version>${project.version}</version>
    </dependency>
  </dependencies>
</project>
