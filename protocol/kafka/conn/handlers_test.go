package conn_test

import (
	"github.com/tarnlog/tarn/protocol/kafka"
	"github.com/tarnlog/tarn/protocol/kafka/conn"
)

func init() {
	conn.NewKafkaServer = func(config conn.Config) *conn.Server { return kafka.NewServer(kafka.Config(config)).Server }
}
