create table if not exists invoices (number varchar(40) primary key, state varchar(10) not null);
