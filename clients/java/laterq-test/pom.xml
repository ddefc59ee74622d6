<?xml version="1.0" encoding="UTF-8"?>
<project xmlns="http://maven.apache.org/POM/4.0.0">
  <modelVersion>4.0.0</modelVersion>

  <parent>
    <groupId>io.laterq</groupId>
    <artifactId>laterq-parent</artifactId>
    <version>0.1.0</version>
  </parent>
  <artifactId>laterq-test</artifactId>
  <description>Starts a laterq on a test clock, for tests</description>

  <properties>
    <module.name>io.laterq.test</module.name>
  </properties>
</project>
