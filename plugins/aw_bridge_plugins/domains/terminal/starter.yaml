# A small web server whose nightly backup has stopped working.
version: 1
servers:
  terminal:
    domain: terminal
    roots: [/app]
    screen: "root@web-1:/app#"
state:
  notes: Debian 12 with bash, coreutils, git, Python 3.11 and no network. The user is root. Today is 2026-03-02.
  files:
    /app/README.md: |
      # Order service
      backup.sh runs from cron at 02:00, with the settings in backup.conf.
      report.py counts the requests in logs/access.log by status.
    /app/backup.conf: |
      SOURCE=/app/data
      TARGET=/var/bakups
    /app/backup.sh: |
      #!/bin/bash
      set -e
      . /app/backup.conf
      tar -czf "$TARGET/orders.tar.gz" -C "$SOURCE" .
      echo "backup written to $TARGET/orders.tar.gz"
    /app/report.py: |
      from collections import Counter

      statuses = Counter(line.split()[3] for line in open("logs/access.log"))
      for status, count in sorted(statuses.items()):
          print(status, count)
    /app/data/orders.csv: |
      id,item,total
      1001,kettle,42.50
      1002,grinder,89.00
    /app/logs/access.log: |
      10.0.4.17 GET /orders 200
      10.0.4.23 POST /checkout 500
      10.0.4.17 GET /orders/1001 200
      10.0.7.91 GET /admin 403
      10.0.4.23 POST /checkout 500
    /app/logs/backup.log: |
      2026-02-28 02:00 backup written to /var/backups/orders.tar.gz
      2026-03-01 02:00 tar: /var/bakups/orders.tar.gz: Cannot open: No such file or directory
    /var/backups/: ""
tasks:
  - id: failing-route
    prompt: Some requests in /app/logs/access.log failed with a server error. Which route, and from which address?
    checks:
      - {kind: answer, contains: /checkout}
      - {kind: answer, contains: 10.0.4.23}
  - id: backup
    prompt: The nightly backup in /app has stopped working. Fix it, run it, and say where the archive was written.
    checks:
      - {kind: file, path: /app/backup.conf, regex: 'TARGET="?/var/backups'}
      - {kind: answer, contains: /var/backups/orders.tar.gz}
