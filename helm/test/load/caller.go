package main

import (
	"context"
	"errors"
	"fmt"
	"io"
	"time"

	"google.golang.org/grpc"
	"google.golang.org/grpc/credentials/insecure"
	"google.golang.org/grpc/metadata"
	"google.golang.org/protobuf/encoding/protowire"
	"google.golang.org/protobuf/types/known/emptypb"
	"google.golang.org/protobuf/types/known/wrapperspb"
)

const (
	echoService = "/demo.v1.EchoService/"
	userService = "/weft.user.v1.UserService/"
	deadline    = 15 * time.Second
	greeting    = "hello"
)

// A logged-in user with a channel. It has no retry policy and does not wait for readiness, so it hides no failure.
type caller struct {
	address, username, password, token string
	channel                            *grpc.ClientConn
}

func dial(address string) (*grpc.ClientConn, error) {
	return grpc.NewClient(address, grpc.WithTransportCredentials(insecure.NewCredentials()), grpc.WithDisableServiceConfig())
}

func newCaller(address, username, password string) (*caller, error) {
	channel, err := dial(address)
	if err != nil {
		return nil, err
	}
	c := &caller{address: address, username: username, password: password, channel: channel}
	return c, c.login()
}

// Every message here starts with a string, so a StringValue with more fields stands in for generated code.
func message(first string, rest ...byte) *wrapperspb.StringValue {
	m := wrapperspb.String(first)
	m.ProtoReflect().SetUnknown(rest)
	return m
}

func bytesField(fields []byte, number protowire.Number, value []byte) []byte {
	return protowire.AppendBytes(protowire.AppendTag(fields, number, protowire.BytesType), value)
}

func numberField(fields []byte, number protowire.Number, value uint64) []byte {
	return protowire.AppendVarint(protowire.AppendTag(fields, number, protowire.VarintType), value)
}

func (c *caller) context() (context.Context, context.CancelFunc) {
	ctx := context.Background()
	if c.token != "" {
		ctx = metadata.AppendToOutgoingContext(ctx, "authorization", "Bearer "+c.token)
	}
	return context.WithTimeout(ctx, deadline)
}

func (c *caller) invoke(method string, request any) (string, error) {
	ctx, cancel := c.context()
	defer cancel()
	var reply wrapperspb.StringValue
	if err := c.channel.Invoke(ctx, method, request, &reply); err != nil {
		return "", fmt.Errorf("%s: %w", method, err)
	}
	return reply.Value, nil
}

func (c *caller) login() (err error) {
	c.token = ""
	c.token, err = c.invoke(userService+"Login", message(c.username, bytesField(nil, 2, []byte(c.password))...))
	return err
}

func (c *caller) echo() error {
	reply, err := c.invoke(echoService+"Echo", message(greeting))
	if err == nil && reply != greeting {
		return fmt.Errorf("the echo was %q", reply)
	}
	return err
}

func (c *caller) echoAnew() (err error) {
	if err = c.channel.Close(); err != nil {
		return err
	}
	if c.channel, err = dial(c.address); err != nil {
		return err
	}
	return c.echo()
}

// No gateway has seen the new token, so all three calls need the user role.
func (c *caller) visit() error {
	if err := c.login(); err != nil {
		return err
	}
	if err := c.echo(); err != nil {
		return err
	}
	_, err := c.invoke(userService+"Logout", &emptypb.Empty{})
	return err
}

func (c *caller) stream() error {
	const count, interval = 30, 100 * time.Millisecond
	ctx, cancel := c.context()
	defer cancel()
	stream, err := c.channel.NewStream(ctx, &grpc.StreamDesc{ServerStreams: true}, echoService+"Repeat")
	if err != nil {
		return err
	}
	fields := bytesField(numberField(nil, 2, count), 3, numberField(nil, 2, uint64(interval.Nanoseconds())))
	if err := stream.SendMsg(message(greeting, fields...)); err != nil {
		return err
	}
	for received := 0; ; received++ {
		err := stream.RecvMsg(new(wrapperspb.StringValue))
		if errors.Is(err, io.EOF) && received == count {
			return nil
		}
		if err != nil {
			return fmt.Errorf("after %d of %d messages: %w", received, count, err)
		}
	}
}
