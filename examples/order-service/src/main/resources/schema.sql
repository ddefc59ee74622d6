create table if not exists products (
  id    bigint primary key,
  price numeric(12, 2) not null,
  stock integer not null check (stock >= 0)
);

create table if not exists orders (
  order_no   varchar(36) primary key,
  product_id bigint not null references products (id),
  quantity   integer not null,
  amount     numeric(22, 2) not null,
  status     varchar(10) not null,
  created_at timestamp not null,
  reminded   boolean default false not null
);

insert into products select 1, 19.90, 100 where not exists (select 1 from products where id = 1);
