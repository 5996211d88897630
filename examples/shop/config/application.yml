# Every program gets these.
currency: EUR
expiry_topic: orders.expire
