"""Who may use which board, and when: leases, their queue, holds, and boards that labgrid owns."""
