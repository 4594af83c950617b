# For `promtool test rules`. Each alert must fire on one history, and stay quiet on another.
rule_files: [../../docs/deploy/alerts.yml]
tests:
  - interval: 1m
    input_series:
      - {series: 'up{instance="b1:8080",job="tarn"}', values: 1x30}
    alert_rule_test:
      - {alertname: TarnNodeDown, eval_time: 20m}
  - interval: 1m
    input_series:
      - {series: 'up{instance="b1:8080",job="tarn"}', values: 0x30}
    alert_rule_test:
      - alertname: TarnNodeDown
        eval_time: 20m
        exp_alerts:
          - exp_labels: {instance: "b1:8080", job: "tarn", severity: "page"}
            exp_annotations: {summary: "b1:8080 does not answer."}
  - interval: 1m
    input_series:
      - {series: 'tarn_raft_leader{instance="b1:8080",job="tarn"}', values: 0x30}
    alert_rule_test:
      - {alertname: TarnNoQuorum, eval_time: 20m}
  - interval: 1m
    input_series:
      - {series: 'tarn_raft_leader{instance="b1:8080",job="tarn"}', values: -1x30}
    alert_rule_test:
      - alertname: TarnNoQuorum
        eval_time: 20m
        exp_alerts:
          - exp_labels: {instance: "b1:8080", job: "tarn", severity: "page"}
            exp_annotations: {summary: "b1:8080 is out of touch with the metadata quorum."}
  - interval: 1m
    input_series:
      - {series: 'tarn_offline_partitions{instance="b1:8080",job="tarn"}', values: 0x30}
    alert_rule_test:
      - {alertname: TarnOfflinePartitions, eval_time: 20m}
  - interval: 1m
    input_series:
      - {series: 'tarn_offline_partitions{instance="b1:8080",job="tarn"}', values: 2x30}
    alert_rule_test:
      - alertname: TarnOfflinePartitions
        eval_time: 20m
        exp_alerts:
          - exp_labels: {job: "tarn", severity: "page"}
            exp_annotations: {summary: "Some classic partitions have no leader."}
  - interval: 1m
    input_series:
      - {series: 'tarn_under_min_isr_partitions{instance="b1:8080",job="tarn"}', values: 0x30}
    alert_rule_test:
      - {alertname: TarnUnderMinInSync, eval_time: 20m}
  - interval: 1m
    input_series:
      - {series: 'tarn_under_min_isr_partitions{instance="b1:8080",job="tarn"}', values: 1x30}
    alert_rule_test:
      - alertname: TarnUnderMinInSync
        eval_time: 20m
        exp_alerts:
          - exp_labels: {instance: "b1:8080", job: "tarn", severity: "page"}
            exp_annotations: {summary: "Partitions led by b1:8080 refuse writes with acks=all."}
  - interval: 1m
    input_series:
      - {series: 'tarn_under_replicated_partitions{instance="b1:8080",job="tarn"}', values: 0x10 3x4 0x15}
    alert_rule_test:
      - {alertname: TarnUnderReplicated, eval_time: 15m}
  - interval: 1m
    input_series:
      - {series: 'tarn_under_replicated_partitions{instance="b1:8080",job="tarn"}', values: 3x30}
    alert_rule_test:
      - alertname: TarnUnderReplicated
        eval_time: 20m
        exp_alerts:
          - exp_labels: {instance: "b1:8080", job: "tarn", severity: "warn"}
            exp_annotations: {summary: "Partitions led by b1:8080 lack a replica."}
  - interval: 1m
    input_series:
      - {series: 'tarn_failed_replicas{instance="b1:8080",job="tarn"}', values: 0x30}
    alert_rule_test:
      - {alertname: TarnFailedReplicas, eval_time: 20m}
  - interval: 1m
    input_series:
      - {series: 'tarn_failed_replicas{instance="b1:8080",job="tarn"}', values: 1x30}
    alert_rule_test:
      - alertname: TarnFailedReplicas
        eval_time: 20m
        exp_alerts:
          - exp_labels: {instance: "b1:8080", job: "tarn", severity: "page"}
            exp_annotations: {summary: "b1:8080 has taken replicas offline."}
  - interval: 1m
    input_series:
      - {series: 'tarn_damage_found_total{instance="b1:8080",job="tarn",kind="raft"}', values: 1x90}
      - {series: 'process_start_time_seconds{instance="b1:8080",job="tarn"}', values: 0x90}
      - {series: 'tarn_damage_found_total{instance="b2:8080",job="tarn",kind="replica"}', values: 0x10 1x80}
    alert_rule_test:
      - {alertname: TarnDamageFound, eval_time: 80m}
      - alertname: TarnDamageFound
        eval_time: 20m
        exp_alerts:
          - exp_labels: {instance: "b1:8080", job: "tarn", severity: "warn"}
            exp_annotations: {summary: "b1:8080 has found damage on its disks."}
          - exp_labels: {instance: "b2:8080", job: "tarn", severity: "warn"}
            exp_annotations: {summary: "b2:8080 has found damage on its disks."}
  - interval: 1m
    input_series:
      - {series: 'tarn_damage_unrepaired{instance="b1:8080",job="tarn"}', values: 1x5 0x25}
    alert_rule_test:
      - {alertname: TarnDamageUnrepaired, eval_time: 20m}
  - interval: 1m
    input_series:
      - {series: 'tarn_damage_unrepaired{instance="b1:8080",job="tarn"}', values: 1x30}
    alert_rule_test:
      - alertname: TarnDamageUnrepaired
        eval_time: 20m
        exp_alerts:
          - exp_labels: {instance: "b1:8080", job: "tarn", severity: "page"}
            exp_annotations: {summary: "b1:8080 has damage that it has not been able to repair."}
  - interval: 1m
    input_series:
      - {series: 'tarn_suspended_replicas{instance="b1:8080",job="tarn"}', values: 0x30}
    alert_rule_test:
      - {alertname: TarnSuspendedReplicas, eval_time: 20m}
  - interval: 1m
    input_series:
      - {series: 'tarn_suspended_replicas{instance="b1:8080",job="tarn"}', values: 1x30}
    alert_rule_test:
      - alertname: TarnSuspendedReplicas
        eval_time: 20m
        exp_alerts:
          - exp_labels: {instance: "b1:8080", job: "tarn", severity: "page"}
            exp_annotations: {summary: "b1:8080 lacks the disk space or file descriptors to open some replicas."}
  - interval: 1m
    input_series:
      - {series: 'tarn_unclean_leader_elections_total{instance="b1:8080",job="tarn"}', values: 4x30}
    alert_rule_test:
      - {alertname: TarnUncleanElection, eval_time: 20m}
  - interval: 1m
    input_series:
      - {series: 'tarn_unclean_leader_elections_total{instance="b1:8080",job="tarn"}', values: 0x10 1x20}
    alert_rule_test:
      - alertname: TarnUncleanElection
        eval_time: 20m
        exp_alerts:
          - exp_labels: {job: "tarn", severity: "page"}
            exp_annotations: {summary: "An unclean election may have lost records."}
  - interval: 1m
    input_series:
      - {series: 'tarn_volume_seconds_to_full{instance="b1:8080",job="tarn",dir="/data"}', values: 86400x30}
    alert_rule_test:
      - {alertname: TarnVolumeFillingUp, eval_time: 20m}
  - interval: 1m
    input_series:
      - {series: 'tarn_volume_seconds_to_full{instance="b1:8080",job="tarn",dir="/data"}', values: 3600x30}
    alert_rule_test:
      - alertname: TarnVolumeFillingUp
        eval_time: 20m
        exp_alerts:
          - exp_labels: {instance: "b1:8080", job: "tarn", dir: "/data", severity: "warn"}
            exp_annotations: {summary: "Writes to /data on b1:8080 will stop within four hours."}
  - interval: 1m
    input_series:
      - {series: 'tarn_volume_throttle_factor{instance="b1:8080",job="tarn",dir="/data"}', values: 0.4x30}
    alert_rule_test:
      - {alertname: TarnStorageQuotaReached, eval_time: 20m}
  - interval: 1m
    input_series:
      - {series: 'tarn_volume_throttle_factor{instance="b1:8080",job="tarn",dir="/data"}', values: 0x30}
    alert_rule_test:
      - alertname: TarnStorageQuotaReached
        eval_time: 20m
        exp_alerts:
          - exp_labels: {instance: "b1:8080", job: "tarn", dir: "/data", severity: "page"}
            exp_annotations: {summary: "/data on b1:8080 is at its hard limit."}
  - interval: 1m
    input_series:
      - {series: 'tarn_wal_flushes_total{instance="b1:8080",job="tarn",result="upload_failed"}', values: 0x10 1x20}
    alert_rule_test:
      - {alertname: TarnDisklessWritesFailing, eval_time: 15m}
  - interval: 1m
    input_series:
      - {series: 'tarn_wal_flushes_total{instance="b1:8080",job="tarn",result="upload_failed"}', values: 0+20x30}
    alert_rule_test:
      - alertname: TarnDisklessWritesFailing
        eval_time: 20m
        exp_alerts:
          - exp_labels: {instance: "b1:8080", job: "tarn", severity: "page"}
            exp_annotations: {summary: "b1:8080 cannot store diskless writes."}
  - interval: 1m
    input_series:
      - {series: 'tarn_wal_backlog_batches{instance="b1:8080",job="tarn"}', values: 20000x30}
    alert_rule_test:
      - {alertname: TarnCompactionBehind, eval_time: 20m}
  - interval: 1m
    input_series:
      - {series: 'tarn_wal_backlog_batches{instance="b1:8080",job="tarn"}', values: 600000x30}
    alert_rule_test:
      - alertname: TarnCompactionBehind
        eval_time: 20m
        exp_alerts:
          - exp_labels: {job: "tarn", severity: "warn"}
            exp_annotations: {summary: "The WAL is not being compacted fast enough."}
  - interval: 1m
    input_series:
      - {series: 'tarn_damaged_object{instance="b1:8080",job="tarn",key="c/wal/1"}', values: 0x30}
    alert_rule_test:
      - {alertname: TarnDamagedObject, eval_time: 20m}
  - interval: 1m
    input_series:
      - {series: 'tarn_damaged_object{instance="b1:8080",job="tarn",key="c/wal/1"}', values: 1x30}
    alert_rule_test:
      - alertname: TarnDamagedObject
        eval_time: 20m
        exp_alerts:
          - exp_labels: {instance: "b1:8080", job: "tarn", key: "c/wal/1", severity: "page"}
            exp_annotations: {summary: "The object c/wal/1 is damaged or missing."}
  - interval: 1m
    input_series:
      - {series: 'tarn_state_copy_age_seconds{instance="b1:8080",job="tarn"}', values: 10x30}
    alert_rule_test:
      - {alertname: TarnMetadataCopyStale, eval_time: 20m}
  - interval: 1m
    input_series:
      - {series: 'tarn_state_copy_age_seconds{instance="b1:8080",job="tarn"}', values: 0+60x30}
    alert_rule_test:
      - alertname: TarnMetadataCopyStale
        eval_time: 20m
        exp_alerts:
          - exp_labels: {job: "tarn", severity: "warn"}
            exp_annotations: {summary: "The bucket's copy of the metadata is out of date."}
  - interval: 1m
    input_series:
      - {series: 'tarn_upload_age_seconds{instance="b1:8080",job="tarn"}', values: 10x30}
    alert_rule_test:
      - {alertname: TarnUploadsBehind, eval_time: 20m}
  - interval: 1m
    input_series:
      - {series: 'tarn_upload_age_seconds{instance="b1:8080",job="tarn"}', values: 0+60x30}
    alert_rule_test:
      - alertname: TarnUploadsBehind
        eval_time: 20m
        exp_alerts:
          - exp_labels: {instance: "b1:8080", job: "tarn", severity: "warn"}
            exp_annotations: {summary: "b1:8080 is behind with uploading classic records to the bucket."}
  - interval: 1m
    input_series:
      - {series: 'tarn_recovery_held{instance="b1:8080",job="tarn"}', values: 0x30}
    alert_rule_test:
      - {alertname: TarnRecoveryUnconfirmed, eval_time: 20m}
  - interval: 1m
    input_series:
      - {series: 'tarn_recovery_held{instance="b1:8080",job="tarn"}', values: 1x30}
    alert_rule_test:
      - alertname: TarnRecoveryUnconfirmed
        eval_time: 20m
        exp_alerts:
          - exp_labels: {job: "tarn", severity: "warn"}
            exp_annotations: {summary: "A recovered cluster deletes nothing until it is confirmed."}
  - interval: 1m
    input_series:
      - {series: 'tarn_group_margin_seconds{instance="b1:8080",job="tarn",group="g",topic="t"}', values: 86400x30}
    alert_rule_test:
      - {alertname: TarnRetentionMarginLow, eval_time: 20m}
  - interval: 1m
    input_series:
      - {series: 'tarn_group_margin_seconds{instance="b1:8080",job="tarn",group="g",topic="t"}', values: 3000-60x30}
    alert_rule_test:
      - alertname: TarnRetentionMarginLow
        eval_time: 20m
        exp_alerts:
          - exp_labels: {instance: "b1:8080", job: "tarn", group: "g", topic: "t", severity: "page"}
            exp_annotations: {summary: "The group g may lose records of t within an hour."}
  - interval: 1m
    input_series:
      - {series: 'tarn_group_lost_records{instance="b1:8080",job="tarn",group="g",topic="t"}', values: 0x30}
    alert_rule_test:
      - {alertname: TarnRecordsLostUnread, eval_time: 20m}
  - interval: 1m
    input_series:
      - {series: 'tarn_group_lost_records{instance="b1:8080",job="tarn",group="g",topic="t"}', values: 0x10 70x20}
    alert_rule_test:
      - alertname: TarnRecordsLostUnread
        eval_time: 20m
        exp_alerts:
          - exp_labels: {instance: "b1:8080", job: "tarn", group: "g", topic: "t", severity: "page"}
            exp_annotations: {summary: "Retention has deleted records of t that g had not read."}
  - interval: 1m
    input_series:
      - {series: 'tarn_overtaken_fetches_total{instance="b1:8080",job="tarn"}', values: 3x30}
    alert_rule_test:
      - {alertname: TarnConsumerOvertaken, eval_time: 20m}
  - interval: 1m
    input_series:
      - {series: 'tarn_overtaken_fetches_total{instance="b1:8080",job="tarn"}', values: 0x10 1x20}
    alert_rule_test:
      - alertname: TarnConsumerOvertaken
        eval_time: 20m
        exp_alerts:
          - exp_labels: {instance: "b1:8080", job: "tarn", severity: "warn"}
            exp_annotations: {summary: "A consumer asked b1:8080 for records that have been deleted."}
  - interval: 1m
    input_series:
      - {series: 'tarn_table_stopped{instance="b1:8080",job="tarn",table="default.t"}', values: 0x30}
    alert_rule_test:
      - {alertname: TarnTableStopped, eval_time: 20m}
  - interval: 1m
    input_series:
      - {series: 'tarn_table_stopped{instance="b1:8080",job="tarn",table="default.t"}', values: 1x30}
    alert_rule_test:
      - alertname: TarnTableStopped
        eval_time: 20m
        exp_alerts:
          - exp_labels: {instance: "b1:8080", job: "tarn", table: "default.t", severity: "page"}
            exp_annotations: {summary: "The table default.t needs attention."}
  - interval: 1m
    input_series:
      - {series: 'tarn_table_hold_remaining_seconds{instance="b1:8080",job="tarn",table="default.t"}', values: 3590x30}
      - {series: 'tarn_table_lag_seconds{instance="b1:8080",job="tarn",table="default.t"}', values: 10x30}
    alert_rule_test:
      - {alertname: TarnTableHoldRunningOut, eval_time: 20m}
  - interval: 1m
    input_series:
      - {series: 'tarn_table_hold_remaining_seconds{instance="b1:8080",job="tarn",table="default.t"}', values: 3600x30}
      - {series: 'tarn_table_lag_seconds{instance="b1:8080",job="tarn",table="default.t"}', values: 601200x30}
    alert_rule_test:
      - alertname: TarnTableHoldRunningOut
        eval_time: 20m
        exp_alerts:
          - exp_labels: {instance: "b1:8080", job: "tarn", table: "default.t", severity: "page"}
            exp_annotations: {summary: "Retention will soon stop waiting for the table default.t."}
  - interval: 1m
    input_series:
      - {series: 'tarn_mirror_problems{instance="b1:8080",job="tarn",mirror="old"}', values: 0x17 1x10}
    alert_rule_test:
      - {alertname: TarnMirrorStuck, eval_time: 20m}
  - interval: 1m
    input_series:
      - {series: 'tarn_mirror_problems{instance="b1:8080",job="tarn",mirror="old"}', values: 1x30}
      - {series: 'tarn_mirror_problems{instance="b2:8080",job="tarn",mirror="old"}', values: 1x30}
    alert_rule_test:
      - alertname: TarnMirrorStuck
        eval_time: 20m
        exp_alerts:
          - exp_labels: {mirror: "old", severity: "warn"}
            exp_annotations: {summary: "The mirror old cannot follow its source."}
  - interval: 1m
    input_series:
      - {series: 'tarn_table_waiting_dead_letters{instance="b1:8080",job="tarn",table="default.t"}', values: 3x10 0x20}
    alert_rule_test:
      - {alertname: TarnTableHasDeadLetters, eval_time: 20m}
  - interval: 1m
    input_series:
      - {series: 'tarn_table_waiting_dead_letters{instance="b1:8080",job="tarn",table="default.t"}', values: 3x30}
    alert_rule_test:
      - alertname: TarnTableHasDeadLetters
        eval_time: 20m
        exp_alerts:
          - exp_labels: {instance: "b1:8080", job: "tarn", table: "default.t", severity: "warn"}
            exp_annotations: {summary: "The table default.t lacks 3 records that are dead letters."}
  - interval: 1m
    input_series:
      - {series: 'tarn_table_rest_values_total{instance="b1:8080",job="tarn",table="default.t"}', values: 5x30}
    alert_rule_test:
      - {alertname: TarnTableValuesInRest, eval_time: 20m}
  - interval: 1m
    input_series:
      - {series: 'tarn_table_rest_values_total{instance="b1:8080",job="tarn",table="default.t"}', values: 5x10 6x20}
    alert_rule_test:
      - alertname: TarnTableValuesInRest
        eval_time: 20m
        exp_alerts:
          - exp_labels: {instance: "b1:8080", job: "tarn", table: "default.t", severity: "warn"}
            exp_annotations: {summary: "Values that their columns cannot hold are going to _rest in the table default.t."}
  - interval: 1m
    input_series:
      - {series: 'tarn_actor_restarts_total{instance="b1:8080",job="tarn",actor="flusher"}', values: 0x30}
    alert_rule_test:
      - {alertname: TarnActorRestarted, eval_time: 20m}
  - interval: 1m
    input_series:
      - {series: 'tarn_actor_restarts_total{instance="b1:8080",job="tarn",actor="flusher"}', values: 0x10 1x20}
    alert_rule_test:
      - alertname: TarnActorRestarted
        eval_time: 20m
        exp_alerts:
          - exp_labels: {instance: "b1:8080", job: "tarn", actor: "flusher", severity: "warn"}
            exp_annotations: {summary: "A flusher actor on b1:8080 has panicked."}
  - interval: 1m
    input_series:
      - {series: 'tarn_metrics_withheld_series{instance="b1:8080",job="tarn"}', values: 0x30}
    alert_rule_test:
      - {alertname: TarnMetricsWithheld, eval_time: 20m}
  - interval: 1m
    input_series:
      - {series: 'tarn_metrics_withheld_series{instance="b1:8080",job="tarn"}', values: 4x30}
    alert_rule_test:
      - alertname: TarnMetricsWithheld
        eval_time: 20m
        exp_alerts:
          - exp_labels: {instance: "b1:8080", job: "tarn", severity: "warn"}
            exp_annotations: {summary: "b1:8080 hides the series of groups or tables from Prometheus."}
