import { CHESSBOARD_PROJECTS, TALENT_TENANTS, TALENT_USERS } from '../topics.ts';
import { madeUpAddress, madeUpCompany, madeUpEmail, madeUpPerson, madeUpPhone } from './made-up.ts';
import { hash, Random, uuidAt } from './random.ts';

export const START_TIME = Date.UTC(2026, 2, 1, 9);

export interface SampleEvent {
  readonly topic: string;
  readonly type: string;
  readonly payload: { readonly Id: string; readonly [name: string]: unknown };
}

const STATUSES = ['Active', 'Blocked', 'Deleted'] as const;
const [ACTIVE, BLOCKED, DELETED] = [0, 1, 2];
const PROJECT_STATUSES = ['Draft', 'Published', 'Published', 'Hidden', 'Archived'];
const PROJECTS_PER_COMPANY = 5;
/** Only this many of the newest users get further events, which bounds the memory: 9 bytes each. */
const REMEMBERED_USERS = 2 ** 20;
const MOST_AWAITING_UNBLOCK = 1000;

/** Made-up companies, users and projects. Each method gives an event that follows from all the earlier ones. */
export class World {
  readonly #random: Random;
  readonly #seeds: Record<'company' | 'user' | 'project' | 'logo' | 'phone', number>;
  readonly #companies: { version: number; status: number }[] = [];
  /** The companies that have users. The few others are the ones that may get deleted. */
  readonly #employers: number;
  readonly #projectVersions: Uint32Array;
  readonly #userVersions = new Uint32Array(REMEMBERED_USERS);
  readonly #userPhones = new Uint32Array(REMEMBERED_USERS);
  readonly #userStatuses = new Uint8Array(REMEMBERED_USERS);
  readonly #awaitingUnblock: number[] = [];
  #users = 0;
  #phones = 0;

  constructor(seed: number, companies: number) {
    const [company, user, project, logo, phone] = [1, 2, 3, 4, 5].map((kind) => hash(seed, kind));
    this.#seeds = { company: company!, user: user!, project: project!, logo: logo!, phone: phone! };
    this.#random = new Random(hash(seed, 0));
    this.#employers = companies - Math.ceil((companies - 1) / 20);
    this.#projectVersions = new Uint32Array(this.#employers * PROJECTS_PER_COMPANY);
  }

  createCompany(): SampleEvent {
    return this.#companySnapshot(this.#companies.push({ version: 0, status: ACTIVE }) - 1);
  }

  updateCompany(): SampleEvent {
    return this.#companySnapshot(this.#random.below(this.#employers));
  }

  changeCompanyStatus(): SampleEvent {
    let index = this.#random.below(this.#companies.length);
    if (this.#companies[index]!.status === DELETED) index = this.#random.below(this.#employers);
    if (index < this.#employers && this.#random.chance(0.6)) {
      const blocked = this.#companies.findIndex(({ status }) => status === BLOCKED);
      if (blocked >= 0) index = blocked;
    }
    const company = this.#companies[index]!;
    company.status = index >= this.#employers ? DELETED : company.status === BLOCKED ? ACTIVE : BLOCKED;
    return statusEvent(TALENT_TENANTS, 'Tenant', company.status, this.#id('company', index), ++company.version);
  }

  createUser(): SampleEvent {
    const index = this.#users++;
    const slot = index % REMEMBERED_USERS;
    this.#userVersions[slot] = 0;
    this.#userStatuses[slot] = ACTIVE;
    this.#userPhones[slot] = this.#phones++;
    return this.#userSnapshot(index);
  }

  updateUser(): SampleEvent {
    const index = this.#livingUser();
    if (index === undefined) return this.createUser();
    if (this.#random.chance(0.1)) this.#userPhones[index % REMEMBERED_USERS] = this.#phones++;
    return this.#userSnapshot(index);
  }

  changeUserStatus(): SampleEvent {
    const blocked = this.#random.chance(0.35) ? this.#awaitingUnblock.shift() : undefined;
    const index = blocked !== undefined && this.#isLiving(blocked) ? blocked : this.#livingUser();
    if (index === undefined) return this.createUser();
    const slot = index % REMEMBERED_USERS;
    const status = this.#random.chance(0.15) ? DELETED : this.#userStatuses[slot] === BLOCKED ? ACTIVE : BLOCKED;
    this.#userStatuses[slot] = status;
    if (status === BLOCKED && this.#awaitingUnblock.length < MOST_AWAITING_UNBLOCK) this.#awaitingUnblock.push(index);
    return statusEvent(TALENT_USERS, 'User', status, this.#id('user', index), ++this.#userVersions[slot]!);
  }

  /** The first snapshot of a user who gets no other event, so that spoiling it harms nobody else. */
  passerBy(): SampleEvent {
    const event = this.createUser();
    this.#userStatuses[(this.#users - 1) % REMEMBERED_USERS] = DELETED;
    return event;
  }

  upsertProject(): SampleEvent {
    const index = this.#random.below(this.#projectVersions.length);
    const payload = {
      Id: this.#id('project', index),
      DeveloperId: this.#id('company', index % this.#employers),
      Name: `ЖК «Квартал ${index + 1}»`,
      Address: madeUpAddress(new Random(hash(this.#seeds.project, index))),
      Status: this.#random.pick(PROJECT_STATUSES),
      Version: ++this.#projectVersions[index]!,
    };
    return { topic: CHESSBOARD_PROJECTS, type: 'ProjectUpsertedKafkaEvent', payload };
  }

  #companySnapshot(index: number): SampleEvent {
    const company = this.#companies[index]!;
    const { name, requisites } = madeUpCompany(new Random(hash(this.#seeds.company, index)), index);
    const payload = {
      Id: this.#id('company', index),
      Type: 'Developer',
      Name: name,
      LogoFileId: this.#random.chance(0.7) ? this.#id('logo', this.#random.below(2 ** 24)) : null,
      Requisites: { ...requisites, LegalAddress: madeUpAddress(this.#random) },
      Status: STATUSES[company.status],
      Version: ++company.version,
    };
    return { topic: TALENT_TENANTS, type: 'TenantUpsertedEvent', payload };
  }

  #userSnapshot(index: number): SampleEvent {
    const slot = index % REMEMBERED_USERS;
    const own = new Random(hash(this.#seeds.user, index));
    const { fullName, mailbox } = madeUpPerson(own, index);
    const payload = {
      Id: this.#id('user', index),
      // A few large companies, and many small ones.
      TenantId: this.#id('company', Math.floor(own.fraction() ** 2 * this.#employers)),
      FullName: fullName,
      PhoneNumber: madeUpPhone(this.#random, this.#seeds.phone, this.#userPhones[slot]!),
      Email: madeUpEmail(this.#random, mailbox),
      Status: STATUSES[this.#userStatuses[slot]!],
      Version: ++this.#userVersions[slot]!,
    };
    return { topic: TALENT_USERS, type: 'UserUpsertedEvent', payload };
  }

  #livingUser(): number | undefined {
    for (let tries = 0; tries < 8 && this.#users > 0; tries++) {
      const index = this.#users - 1 - this.#random.below(Math.min(this.#users, REMEMBERED_USERS));
      if (this.#isLiving(index)) return index;
    }
    return undefined;
  }

  #isLiving(user: number): boolean {
    return user >= this.#users - REMEMBERED_USERS && this.#userStatuses[user % REMEMBERED_USERS] !== DELETED;
  }

  #id(kind: 'company' | 'user' | 'project' | 'logo', index: number): string {
    return uuidAt(START_TIME + index, this.#seeds[kind], index);
  }
}

function statusEvent(topic: string, subject: string, status: number, Id: string, Version: number): SampleEvent {
  const verb = status === ACTIVE ? 'Unblocked' : STATUSES[status];
  return { topic, type: `${subject}${verb}Event`, payload: { Id, Version } };
}
