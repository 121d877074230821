# See docs/configuration.md. Before the first start, follow docs/runbooks/going-live.md.
shutdownTimeout: 25s # less than terminationGracePeriodSeconds
kafka:
  partitioner: murmur2
