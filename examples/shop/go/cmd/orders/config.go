package main

import (
	"context"
	"fmt"
	"log"
	"strconv"
	"strings"
	"sync/atomic"
	"time"

	configv1 "weft/config/v1"
)

type settings struct {
	payWithin   time.Duration
	expiryTopic string
	cents       map[string]int32 // By item.
}

// Weft serves settings as text, under flat keys such as "cents.mug".
func parseSettings(properties map[string]string) (*settings, error) {
	payWithin, err := time.ParseDuration(properties["pay_within"])
	if err != nil {
		return nil, fmt.Errorf("pay_within: %w", err)
	}
	parsed := &settings{payWithin: payWithin, expiryTopic: properties["expiry_topic"], cents: map[string]int32{}}
	for key, value := range properties {
		if item, ok := strings.CutPrefix(key, "cents."); ok {
			cents, err := strconv.ParseInt(value, 10, 32)
			if err != nil {
				return nil, fmt.Errorf("%s: %w", key, err)
			}
			parsed.cents[item] = int32(cents)
		}
	}
	return parsed, nil
}

// liveConfig holds the last good settings.
type liveConfig struct {
	atomic.Pointer[settings]
}

// followConfig reads the settings, and keeps them up to date until ctx ends.
func followConfig(ctx context.Context, client configv1.ConfigServiceClient) (*liveConfig, error) {
	first, err := client.GetConfig(ctx, &configv1.GetConfigRequest{Application: serviceName})
	if err != nil {
		return nil, err
	}
	config := &liveConfig{}
	if err := config.update(first.Properties); err != nil {
		return nil, err
	}
	go func() {
		for version := first.Version; ; {
			version, err = config.watch(ctx, client, version)
			if !pause(ctx, time.Second) {
				return
			}
			log.Printf("watching the config again after: %v", err)
		}
	}()
	return config, nil
}

// watch takes up each version after the given one. When the stream fails, it gives the last that it saw.
func (c *liveConfig) watch(ctx context.Context, client configv1.ConfigServiceClient, version string) (string, error) {
	stream, err := client.Watch(ctx, &configv1.WatchRequest{Application: serviceName, HeldVersion: version})
	if err != nil {
		return version, err
	}
	for {
		change, err := stream.Recv()
		if err != nil {
			return version, err
		}
		version = change.Version
		if err := c.update(change.Properties); err != nil {
			log.Printf("kept the last good config: %v", err)
		}
	}
}

func (c *liveConfig) update(properties map[string]string) error {
	parsed, err := parseSettings(properties)
	if err != nil {
		return err
	}
	c.Store(parsed)
	log.Printf("read the config: %d items, to be paid within %v", len(parsed.cents), parsed.payWithin)
	return nil
}
