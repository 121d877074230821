package peer;

import org.apache.kafka.clients.consumer.ConsumerRecord;
import org.springframework.context.annotation.Profile;
import org.springframework.jdbc.core.JdbcTemplate;
import org.springframework.kafka.annotation.KafkaListener;
import org.springframework.stereotype.Component;
import org.springframework.transaction.annotation.Transactional;

/** What most teams write: a transaction per event, on all six partitions at once. */
@Component
@Profile("usual")
class Usual {
  private final JdbcTemplate sql;

  Usual(JdbcTemplate sql) {
    this.sql = sql;
  }

  @Transactional
  @KafkaListener(topics = "${peer.in}", groupId = "${peer.group}", concurrency = "6")
  public void handle(ConsumerRecord<String, String> record) {
    var account = Account.of(record);
    if (sql.update("INSERT INTO inbox (id) VALUES (?) ON CONFLICT DO NOTHING", Account.messageId(record)) == 0) return;
    var stored = sql.queryForList("SELECT version FROM accounts WHERE id = ? FOR NO KEY UPDATE", Long.class, account.id());
    if (!stored.isEmpty() && stored.get(0) >= account.version()) return;
    sql.update(stored.isEmpty()
        ? "INSERT INTO accounts (name, email, status, credit, version, id) VALUES (?, ?, ?, ?, ?, ?)"
        : "UPDATE accounts SET name = ?, email = ?, status = ?, credit = ?, version = ? WHERE id = ?",
        account.name(), account.email(), account.status(), account.credit(), account.version(), account.id());
    sql.update("INSERT INTO outbox (key, payload) VALUES (?, ?)", account.id().toString(), account.json());
  }
}
