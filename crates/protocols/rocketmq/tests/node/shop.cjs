// A shop on RocketMQ's gRPC client. It prints what it sees, and ends.
const { ConsumeResult, Producer, PushConsumer, SimpleConsumer } = require("rocketmq-client-nodejs");

const COMMIT = 1;
const { ADDRESS, SECRET } = process.env;
const options = {
  endpoints: ADDRESS,
  namespace: "",
  requestTimeout: 60_000,
  sessionCredentials: { accessKey: "shop", accessSecret: SECRET },
};

function see(...words) {
  console.log("seen:", words.join(" "));
}

function message(topic, body, fields) {
  return { topic, body: Buffer.from(body), ...fields };
}

async function send() {
  const checker = { check: async () => COMMIT };
  const producer = new Producer({ ...options, topics: ["parcels"], checker });
  await producer.startup();
  await producer.send(message("parcels", "checked"), producer.beginTransaction());
  await producer.send(message("parcels", "plain", { keys: ["A-1"] }));
  await producer.send(message("parcels", "delayed", { delay: 2000 }));
  for (const step of [0, 1, 2]) {
    await producer.send(message("stops", `stop ${step}`, { messageGroup: "A" }));
  }
}

async function receive() {
  const subscriptions = new Map([["parcels", "*"]]);
  const consumer = new SimpleConsumer({ ...options, consumerGroup: "node", subscriptions });
  await consumer.startup();
  const parcels = [];
  while (parcels.length < 3) {
    for (const parcel of await consumer.receive(8, 120_000)) {
      await consumer.ack(parcel);
      parcels.push(`${parcel.body}[${parcel.keys}]${parcel.corrupted ? " corrupted" : ""}`);
    }
  }
  see(...parcels.sort());
}

function listen(finished) {
  const consume = async ({ body, messageGroup, deliveryAttempt }) => {
    see(body, messageGroup, deliveryAttempt);
    if (`${body}` === "stop 2") {
      finished();
    }
    const fails = `${body}` === "stop 1" && deliveryAttempt === 1;
    return fails ? ConsumeResult.FAILURE : ConsumeResult.SUCCESS;
  };
  const subscriptions = new Map([["stops", "*"]]);
  const messageListener = { consume };
  new PushConsumer({ ...options, consumerGroup: "node", subscriptions, messageListener }).startup();
}

setTimeout(() => process.exit(1), 180_000);
send()
  .then(receive)
  .then(() => new Promise(listen))
  .then(() => process.exit(0));
