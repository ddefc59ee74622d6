// Sends and consumes with the real Go client, and prints what its listener gets.
// The arguments are the name server's address and a token.
package main

import (
	"context"
	"fmt"
	"log"
	"os"
	"strings"
	"time"

	"github.com/apache/rocketmq-client-go/v2"
	"github.com/apache/rocketmq-client-go/v2/consumer"
	"github.com/apache/rocketmq-client-go/v2/primitive"
	"github.com/apache/rocketmq-client-go/v2/producer"
	"github.com/apache/rocketmq-client-go/v2/rlog"
)

const topic = "gophers"

func main() {
	rlog.SetLogLevel("error")
	servers := primitive.NamesrvAddr{os.Args[1]}
	credentials := primitive.Credentials{AccessKey: "shop", SecretKey: os.Args[2]}
	send(servers, credentials)
	consume(servers, credentials, 6)
}

func send(servers primitive.NamesrvAddr, credentials primitive.Credentials) {
	sender, err := rocketmq.NewProducer(
		producer.WithNameServer(servers),
		producer.WithCredentials(credentials),
		producer.WithSendMsgTimeout(time.Minute),
	)
	check(err)
	check(sender.Start())
	for _, batch := range [][]*primitive.Message{
		{message("filtered").WithTag("other")},
		{message("delayed").WithDelayTimeLevel(1)},
		{message("retried")},
		{message(strings.Repeat("compressed", 1000))},
		{message("first"), message("second")},
	} {
		_, err = sender.SendSync(context.Background(), batch...)
		check(err)
	}
}

func consume(servers primitive.NamesrvAddr, credentials primitive.Credentials, count int) {
	receiver, err := rocketmq.NewPushConsumer(
		consumer.WithNameServer(servers),
		consumer.WithCredentials(credentials),
		consumer.WithGroupName("burrow"),
	)
	check(err)
	seen := make(chan string, count)
	listen := func(ctx context.Context, got ...*primitive.MessageExt) (consumer.ConsumeResult, error) {
		body, times := string(got[0].Body), got[0].ReconsumeTimes
		seen <- fmt.Sprintf("%.10s %d %d", body, len(body), times)
		if body != "retried" || times > 0 {
			return consumer.ConsumeSuccess, nil
		}
		delivery, _ := primitive.GetConcurrentlyCtx(ctx)
		delivery.DelayLevelWhenNextConsume = 1
		return consumer.ConsumeRetryLater, nil
	}
	selector := consumer.MessageSelector{Type: consumer.TAG, Expression: "wanted"}
	check(receiver.Subscribe(topic, selector, listen))
	check(receiver.Start())
	for ; count > 0; count-- {
		select {
		case line := <-seen:
			fmt.Println("seen:", line)
		case <-time.After(2 * time.Minute):
			log.Fatal("a message is missing")
		}
	}
	// The test ends this program once it has seen the commits arrive.
	time.Sleep(time.Hour)
}

func message(body string) *primitive.Message {
	return primitive.NewMessage(topic, []byte(body)).WithTag("wanted")
}

func check(err error) {
	if err != nil {
		log.Fatal(err)
	}
}
