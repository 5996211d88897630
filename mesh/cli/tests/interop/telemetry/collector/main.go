// Runs the OpenTelemetry Collector's OTLP receiver until its input closes.
//
// The argument is the receiver's configuration, in JSON. Each export becomes a line of JSON on standard output.
package main

import (
	"context"
	"encoding/json"
	"fmt"
	"io"
	"log"
	"os"

	"go.opentelemetry.io/collector/client"
	"go.opentelemetry.io/collector/component/componenttest"
	"go.opentelemetry.io/collector/confmap"
	"go.opentelemetry.io/collector/consumer"
	"go.opentelemetry.io/collector/pdata/ptrace"
	"go.opentelemetry.io/collector/receiver/otlpreceiver"
	"go.opentelemetry.io/collector/receiver/receivertest"
)

func main() {
	if len(os.Args) != 2 {
		log.Fatal("usage: otlp-collector CONFIGURATION")
	}
	if err := start(os.Args[1]); err != nil {
		log.Fatal(err)
	}
	fmt.Println("receiving")
	_, _ = io.Copy(io.Discard, os.Stdin)
}

func start(configuration string) error {
	var given map[string]any
	if err := json.Unmarshal([]byte(configuration), &given); err != nil {
		return err
	}
	factory := otlpreceiver.NewFactory()
	config := factory.CreateDefaultConfig()
	if err := confmap.NewFromStringMap(given).Unmarshal(config); err != nil {
		return err
	}
	printer, err := consumer.NewTraces(printExport)
	if err != nil {
		return err
	}
	ctx := context.Background()
	receiver, err := factory.CreateTraces(ctx, receivertest.NewNopSettings(factory.Type()), config, printer)
	if err != nil {
		return err
	}
	return receiver.Start(ctx, componenttest.NewNopHost())
}

func printExport(ctx context.Context, traces ptrace.Traces) error {
	body, err := new(ptrace.JSONMarshaler).MarshalTraces(traces)
	if err != nil {
		return err
	}
	metadata := client.FromContext(ctx).Metadata
	headers := map[string][]string{}
	for name := range metadata.Keys() {
		headers[name] = metadata.Get(name)
	}
	return json.NewEncoder(os.Stdout).Encode(map[string]any{"headers": headers, "body": json.RawMessage(body)})
}
