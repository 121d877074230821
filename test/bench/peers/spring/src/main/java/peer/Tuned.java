package peer;

import java.util.ArrayList;
import java.util.HashMap;
import java.util.HashSet;
import java.util.List;
import java.util.TreeMap;
import java.util.UUID;
import org.apache.kafka.clients.consumer.ConsumerRecord;
import org.springframework.context.annotation.Profile;
import org.springframework.jdbc.core.JdbcTemplate;
import org.springframework.jdbc.core.RowCallbackHandler;
import org.springframework.kafka.annotation.KafkaListener;
import org.springframework.stereotype.Component;
import org.springframework.transaction.annotation.Transactional;

/** What an expert writes for this one job: four array statements a batch. It has no dead letters, waiting or metrics. */
@Component
@Profile("tuned")
class Tuned {
  private final JdbcTemplate sql;

  Tuned(JdbcTemplate sql) {
    this.sql = sql;
  }

  @Transactional
  @KafkaListener(topics = "${peer.in}", groupId = "${peer.group}", concurrency = "3", batch = "true")
  public void handle(List<ConsumerRecord<String, String>> records) {
    var ids = records.stream().map(Account::messageId).toArray(UUID[]::new);
    var accounts = records.stream().map(Account::of).toList();
    var fresh = new HashSet<>(sql.queryForList(
        "INSERT INTO inbox (id) SELECT unnest(?::uuid[]) ON CONFLICT DO NOTHING RETURNING id", UUID.class, (Object) ids));
    var versions = new HashMap<UUID, Long>();
    sql.query("SELECT id, version FROM accounts WHERE id = ANY(?::uuid[]) ORDER BY id FOR NO KEY UPDATE",
        (RowCallbackHandler) row -> versions.put(row.getObject(1, UUID.class), row.getLong(2)),
        (Object) accounts.stream().map(Account::id).distinct().toArray(UUID[]::new));

    var applied = new ArrayList<Account>();
    var latest = new TreeMap<UUID, Account>();
    for (int i = 0; i < ids.length; i++) {
      var account = accounts.get(i);
      if (!fresh.remove(ids[i]) || versions.getOrDefault(account.id(), -1L) >= account.version()) continue;
      versions.put(account.id(), account.version());
      latest.put(account.id(), account);
      applied.add(account);
    }

    var rows = latest.values();
    sql.update("""
        INSERT INTO accounts SELECT * FROM unnest(?::uuid[], ?::text[], ?::text[], ?::text[], ?::int[], ?::bigint[])
        ON CONFLICT (id) DO UPDATE SET (name, email, status, credit, version) =
          (excluded.name, excluded.email, excluded.status, excluded.credit, excluded.version)""",
        latest.keySet().toArray(UUID[]::new), rows.stream().map(Account::name).toArray(String[]::new),
        rows.stream().map(Account::email).toArray(String[]::new), rows.stream().map(Account::status).toArray(String[]::new),
        rows.stream().mapToInt(Account::credit).toArray(), rows.stream().mapToLong(Account::version).toArray());
    sql.update("INSERT INTO outbox (key, payload) SELECT * FROM unnest(?::text[], ?::text[])",
        applied.stream().map(account -> account.id().toString()).toArray(String[]::new),
        applied.stream().map(Account::json).toArray(String[]::new));
  }
}
