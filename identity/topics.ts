export const TALENT_TENANTS = 'talent.identity.tenants.v1';
export const TALENT_USERS = 'talent.identity.users.v1';
export const CHESSBOARD_PROJECTS = 'pin.chessboard.project-upserted.v1';

export const COMPANIES = 'pin.identity.companies.v1';
export const USERS = 'pin.identity.users.v1';
export const ACCESS = 'pin.identity.access.v1';
