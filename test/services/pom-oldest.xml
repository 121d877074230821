<!-- Lists the jars of the oldest Kafka that the worker supports, and of the ZooKeeper that it needs. -->
<project xmlns="http://maven.apache.org/POM/4.0.0">
  <modelVersion>4.0.0</modelVersion>
  <groupId>pin.stream</groupId>
  <artifactId>oldest-test-broker</artifactId>
  <version>0</version>
  <packaging>pom</packaging>
  <dependencies>
    <dependency>
      <groupId>org.apache.kafka</groupId>
      <artifactId>kafka_2.13</artifactId>
      <version>2.4.1</version>
    </dependency>
  </dependencies>
</project>
