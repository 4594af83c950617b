# Prometheus alert rules, for nodes scraped as the job "tarn". docs/guides/monitoring.md says what to do about each.
groups:
  - name: tarn
    rules:
      - alert: TarnNodeDown
        expr: up{job="tarn"} == 0
        for: 1m
        labels: {severity: page}
        annotations:
          summary: "{{ $labels.instance }} does not answer."
      - alert: TarnNoQuorum
        expr: tarn_raft_leader == -1
        for: 1m
        labels: {severity: page}
        annotations:
          summary: "{{ $labels.instance }} is out of touch with the metadata quorum."
      - alert: TarnOfflinePartitions
        expr: max by (job) (tarn_offline_partitions) > 0
        for: 1m
        labels: {severity: page}
        annotations:
          summary: "Some classic partitions have no leader."
      - alert: TarnUnderMinInSync
        expr: tarn_under_min_isr_partitions > 0
        for: 1m
        labels: {severity: page}
        annotations:
          summary: "Partitions led by {{ $labels.instance }} refuse writes with acks=all."
      - alert: TarnUnderReplicated
        expr: tarn_under_replicated_partitions > 0
        for: 10m
        labels: {severity: warn}
        annotations:
          summary: "Partitions led by {{ $labels.instance }} lack a replica."
      - alert: TarnFailedReplicas
        expr: tarn_failed_replicas > 0
        for: 1m
        labels: {severity: page}
        annotations:
          summary: "{{ $labels.instance }} has taken replicas offline."
      - alert: TarnDamageFound
        # Damage that is found at start-up is counted before the first scrape, and shows as no increase.
        expr: >-
          sum by (job, instance) (increase(tarn_damage_found_total[1h])) > 0
          or (sum by (job, instance) (tarn_damage_found_total) > 0 and on (job, instance) time() - process_start_time_seconds < 3600)
        labels: {severity: warn}
        annotations:
          summary: "{{ $labels.instance }} has found damage on its disks."
      - alert: TarnDamageUnrepaired
        expr: tarn_damage_unrepaired > 0
        for: 15m
        labels: {severity: page}
        annotations:
          summary: "{{ $labels.instance }} has damage that it has not been able to repair."
      - alert: TarnSuspendedReplicas
        expr: tarn_suspended_replicas > 0
        for: 1m
        labels: {severity: page}
        annotations:
          summary: "{{ $labels.instance }} lacks the disk space or file descriptors to open some replicas."
      - alert: TarnUncleanElection
        expr: max by (job) (increase(tarn_unclean_leader_elections_total[15m])) > 0
        labels: {severity: page}
        annotations:
          summary: "An unclean election may have lost records."
      - alert: TarnVolumeFillingUp
        expr: tarn_volume_seconds_to_full < 4 * 3600
        for: 15m
        labels: {severity: warn}
        annotations:
          summary: "Writes to {{ $labels.dir }} on {{ $labels.instance }} will stop within four hours."
      - alert: TarnStorageQuotaReached
        expr: tarn_volume_throttle_factor == 0
        for: 1m
        labels: {severity: page}
        annotations:
          summary: "{{ $labels.dir }} on {{ $labels.instance }} is at its hard limit."
      - alert: TarnDisklessWritesFailing
        expr: sum by (job, instance) (rate(tarn_wal_flushes_total{result!="ok"}[2m])) > 0
        for: 3m
        labels: {severity: page}
        annotations:
          summary: "{{ $labels.instance }} cannot store diskless writes."
      - alert: TarnCompactionBehind
        expr: max by (job) (tarn_wal_backlog_batches) > 500000
        for: 10m
        labels: {severity: warn}
        annotations:
          summary: "The WAL is not being compacted fast enough."
      - alert: TarnDamagedObject
        expr: tarn_damaged_object > 0
        labels: {severity: page}
        annotations:
          summary: "The object {{ $labels.key }} is damaged or missing."
      - alert: TarnMetadataCopyStale
        expr: max by (job) (tarn_state_copy_age_seconds) > 600
        for: 1m
        labels: {severity: warn}
        annotations:
          summary: "The bucket's copy of the metadata is out of date."
      - alert: TarnUploadsBehind
        expr: tarn_upload_age_seconds > 600
        for: 1m
        labels: {severity: warn}
        annotations:
          summary: "{{ $labels.instance }} is behind with uploading classic records to the bucket."
      - alert: TarnRecoveryUnconfirmed
        expr: max by (job) (tarn_recovery_held) > 0
        for: 15m
        labels: {severity: warn}
        annotations:
          summary: "A recovered cluster deletes nothing until it is confirmed."
      - alert: TarnRetentionMarginLow
        expr: tarn_group_margin_seconds < 3600
        for: 5m
        labels: {severity: page}
        annotations:
          summary: "The group {{ $labels.group }} may lose records of {{ $labels.topic }} within an hour."
      - alert: TarnRecordsLostUnread
        expr: tarn_group_lost_records > 0
        labels: {severity: page}
        annotations:
          summary: "Retention has deleted records of {{ $labels.topic }} that {{ $labels.group }} had not read."
      - alert: TarnConsumerOvertaken
        expr: increase(tarn_overtaken_fetches_total[15m]) > 0
        labels: {severity: warn}
        annotations:
          summary: "A consumer asked {{ $labels.instance }} for records that have been deleted."
      - alert: TarnTableStopped
        expr: tarn_table_stopped > 0
        for: 1m
        labels: {severity: page}
        annotations:
          summary: "The table {{ $labels.table }} needs attention."
      - alert: TarnTableHoldRunningOut
        expr: tarn_table_hold_remaining_seconds < 86400 and tarn_table_lag_seconds > 900
        for: 5m
        labels: {severity: page}
        annotations:
          summary: "Retention will soon stop waiting for the table {{ $labels.table }}."
      - alert: TarnTableHasDeadLetters
        expr: tarn_table_waiting_dead_letters > 0
        for: 1m
        labels: {severity: warn}
        annotations:
          summary: "The table {{ $labels.table }} lacks {{ $value }} records that are dead letters."
      - alert: TarnTableValuesInRest
        expr: increase(tarn_table_rest_values_total[1h]) > 0
        labels: {severity: warn}
        annotations:
          summary: "Values that their columns cannot hold are going to _rest in the table {{ $labels.table }}."
      - alert: TarnMirrorStuck
        expr: max by (mirror) (tarn_mirror_problems) > 0
        for: 5m
        labels: {severity: warn}
        annotations:
          summary: "The mirror {{ $labels.mirror }} cannot follow its source."
      - alert: TarnMetricsWithheld
        expr: tarn_metrics_withheld_series > 0
        for: 15m
        labels: {severity: warn}
        annotations:
          summary: "{{ $labels.instance }} hides the series of groups or tables from Prometheus."
      - alert: TarnActorRestarted
        expr: increase(tarn_actor_restarts_total[15m]) > 0
        labels: {severity: warn}
        annotations:
          summary: "A {{ $labels.actor }} actor on {{ $labels.instance }} has panicked."
