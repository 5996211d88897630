// The grpc-go client of the xDS tests. ../../stock_client.py describes its input and output.
package main

import (
	"bufio"
	"context"
	"fmt"
	"log"
	"os"
	"strings"

	"google.golang.org/grpc"
	"google.golang.org/grpc/credentials/insecure"
	"google.golang.org/grpc/credentials/xds"
	"google.golang.org/grpc/metadata"
	"google.golang.org/grpc/status"
	_ "google.golang.org/grpc/xds"
	"google.golang.org/protobuf/types/known/wrapperspb"
)

func dial(target string) *grpc.ClientConn {
	credentials, err := xds.NewClientCredentials(xds.ClientOptions{FallbackCreds: insecure.NewCredentials()})
	if err != nil {
		log.Fatal(err)
	}
	channel, err := grpc.NewClient(target, grpc.WithTransportCredentials(credentials))
	if err != nil {
		log.Fatal(err)
	}
	return channel
}

func call(channel *grpc.ClientConn, method string, headers []string) {
	var request, reply wrapperspb.StringValue
	ctx := metadata.AppendToOutgoingContext(context.Background(), headers...)
	if err := channel.Invoke(ctx, method, &request, &reply); err != nil {
		fmt.Printf("%d %q\n", status.Code(err), status.Convert(err).Message())
	} else {
		fmt.Println(0, reply.Value)
	}
}

func main() {
	channels := map[string]*grpc.ClientConn{}
	for lines := bufio.NewScanner(os.Stdin); lines.Scan(); {
		words := strings.Fields(lines.Text())
		if channels[words[0]] == nil {
			channels[words[0]] = dial(words[0])
		}
		go call(channels[words[0]], words[1], words[2:])
	}
}
