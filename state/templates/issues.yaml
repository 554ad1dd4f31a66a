# Escalations and deferred findings. Ids continue above those archived in issues/.
entries:
