# Each key is a flag that `coracle serve --help` lists. Upgrades keep this file.
# After a change: systemctl restart coracle

data-dir: /var/lib/coracle

# Only this machine can connect, unless you serve on every address:
#listen: ":6443"

# Share a PostgreSQL database with other servers. data-dir then gets only the kubeconfig, and must
# not hold a cluster: move that with `coracle backup` and `coracle restore`. Anybody can read this
# file, so put the line *:*:*:*:PASSWORD in /etc/coracle/pgpass, for the user coracle alone.
#
#   datastore: postgres://coracle@db.example/coracle?sslmode=verify-full&passfile=/etc/coracle/pgpass

# Keep heartbeats off the card. They are empty after a restart.
#in-memory: events,leases

# Keep the objects in these files applied. The user coracle must be able to read them.
#manifests: /etc/coracle/manifests

# Take a backup each day, and keep the last seven.
#backup-dir: /var/lib/coracle-backups

# The service can write only to /var/lib/coracle and /var/lib/coracle-backups.
# To use another directory, give it to the user coracle, run `systemctl edit coracle`, and add:
#
#   [Service]
#   ReadWritePaths=-/mnt/usb/coracle
