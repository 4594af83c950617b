// Produces with KafkaJS until it is killed or a record fails. See ../tuning.go for the arguments.
'use strict'

const { randomBytes } = require('node:crypto')
const { Kafka, Partitioners, logLevel } = require('kafkajs')

async function main() {
  const [address, topic, size, ...settings] = process.argv.slice(2)
  const { 'messages.length': length = 1, ...unknown } = Object.fromEntries(settings.map(setting => setting.split('=')))
  if (Object.keys(unknown).length > 0) {
    throw new Error(`unknown settings: ${Object.keys(unknown)}`)
  }
  const kafka = new Kafka({ brokers: [address], logLevel: logLevel.WARN })
  const producer = kafka.producer({ createPartitioner: Partitioners.DefaultPartitioner })
  await producer.connect()
  const messages = Array(Number(length)).fill({ value: randomBytes(Number(size)) })
  for (;;) {
    await producer.send({ topic, messages })
  }
}

main().catch(error => {
  console.error(error)
  process.exit(1)
})
