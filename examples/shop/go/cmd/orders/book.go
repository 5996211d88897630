package main

import (
	"strconv"
	"sync"

	"google.golang.org/protobuf/proto"

	shopv1 "shop/gen/shop/v1"
)

// orderBook stands in for the shop's database.
type orderBook struct {
	lock    sync.Mutex
	lastID  int
	entries map[string]*entry
}

type entry struct {
	order   *shopv1.Order // Replaced and never changed, so it can be handed out.
	settled chan struct{} // Closed once the order is paid or cancelled.
}

func (b *orderBook) add(customer, item string, cents int32) *shopv1.Order {
	b.lock.Lock()
	defer b.lock.Unlock()
	b.lastID++
	id := strconv.Itoa(b.lastID)
	order := &shopv1.Order{Id: id, Customer: customer, Item: item, Cents: cents, State: shopv1.State_STATE_UNPAID}
	b.entries[id] = &entry{order: order, settled: make(chan struct{})}
	return order
}

// get gives a nil order if there is none with that id.
func (b *orderBook) get(id string) (order *shopv1.Order, settled <-chan struct{}) {
	b.lock.Lock()
	defer b.lock.Unlock()
	if entry := b.entries[id]; entry != nil {
		return entry.order, entry.settled
	}
	return nil, nil
}

// settle changes only an unpaid order, so of a payment and an expiry the first wins.
func (b *orderBook) settle(id string, state shopv1.State) *shopv1.Order {
	b.lock.Lock()
	defer b.lock.Unlock()
	entry := b.entries[id]
	if entry == nil {
		return nil
	}
	if entry.order.State == shopv1.State_STATE_UNPAID {
		entry.order = proto.CloneOf(entry.order)
		entry.order.State = state
		close(entry.settled)
	}
	return entry.order
}

func (b *orderBook) totals() *shopv1.GetTotalsResponse {
	b.lock.Lock()
	defer b.lock.Unlock()
	totals := &shopv1.GetTotalsResponse{}
	for _, entry := range b.entries {
		switch entry.order.State {
		case shopv1.State_STATE_PAID:
			totals.Paid++
			totals.PaidCents += int64(entry.order.Cents)
		case shopv1.State_STATE_CANCELLED:
			totals.Cancelled++
		default:
			totals.Unpaid++
		}
	}
	return totals
}
